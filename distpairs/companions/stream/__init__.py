"""Detector frames through a graph of tasks, after the UFO framework."""
