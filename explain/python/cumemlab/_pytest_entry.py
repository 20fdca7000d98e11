"""What the wheel gives pytest. The plugin itself would be registered twice if `-p` named it too."""

pytest_plugins: list[str] = ["cumemlab.pytest_plugin"]
