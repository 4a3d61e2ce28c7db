"""Every setting's type and limits. Their defaults and meanings are in conf/. Nothing heavy is imported here."""
