"""What parts are made with. `spec.PartSpec` says what a part is, and `part.Part` what a part can do."""
