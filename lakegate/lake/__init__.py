"""Where tables live: the object store, the catalog, and SQL over them."""
