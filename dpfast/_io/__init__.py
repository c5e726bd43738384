"""The file format, its migrations, and checkpoints."""
