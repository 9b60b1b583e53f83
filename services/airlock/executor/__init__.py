"""Acts on a grant, once. The only service that holds write credentials; it also holds the grant key."""
