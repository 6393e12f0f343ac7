"""What every part needs: settings, errors, tokens, logging and asyncio helpers."""
