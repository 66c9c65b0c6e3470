"""Free text, tags and phrases: which columns hold them, and the inputs that they give."""
