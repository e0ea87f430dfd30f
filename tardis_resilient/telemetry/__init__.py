"""Turns decisions into log lines and metrics"""
