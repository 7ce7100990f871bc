"""Estimators on plain feature vectors."""
