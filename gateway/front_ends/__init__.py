"""The protocols of stock chat front ends. Each only translates: the rest is shared, and kept in the store."""
