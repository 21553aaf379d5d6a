"""The client of Cloudflare's API, and its calls for tunnels and DNS records."""
