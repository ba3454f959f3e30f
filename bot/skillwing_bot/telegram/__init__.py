"""The only package that knows Telegram: updates in, letters and live views out."""
