"""What parts are made with. `part.Part` says what one can do."""
