"""Trains pdvision's models. The public interface is the `pdvision-train` command."""
