"""Web crawling: breadth-first within a site, or focused on a subject."""
