"""The HTML report in a real browser. It needs Chromium, and the packages of requirements.txt."""
