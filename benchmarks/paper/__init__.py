"""The experiments of *On Locality of Local Explanation Models* (Ghalebikesabi et al., 2021)."""
