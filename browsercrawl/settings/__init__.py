"""The settings model, and its loading from profiles, job files, environment variables and flags."""
