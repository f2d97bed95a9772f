"""Further endpoints: how they are declared, checked, viewed, named in files and described."""
