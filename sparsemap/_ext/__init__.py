"""The compiled core. Sources are in the top-level _ext/ folder; the .pxd files here are their contracts."""
