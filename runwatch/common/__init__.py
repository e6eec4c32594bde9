"""What every layer may use: errors, aliases, the promise's terms and safe writing."""
