"""The ICD that lives in the program's process."""
