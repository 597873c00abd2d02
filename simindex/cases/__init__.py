"""Case tracking: the roles of sites, and one case for each copy of an own site's page on another site."""
