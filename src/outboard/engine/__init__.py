"""Commands and replies in; messages and completions out."""
