"""Topic classification of pages: the model, its training, its CSV format, and the topic labels of stored pages."""
