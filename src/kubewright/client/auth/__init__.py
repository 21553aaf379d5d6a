"""Credentials: tokens, client certificates, credential plugins and OpenID Connect."""
