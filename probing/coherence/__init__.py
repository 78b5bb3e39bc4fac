"""Vafa et al.'s test of a world model: do like states look alike to it, and unlike ones not?"""
