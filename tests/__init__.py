"""Wakeful's own tests. The folders mirror the packages."""
