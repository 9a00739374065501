"""The commands of `smsengine`, one module each."""
