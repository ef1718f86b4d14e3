"""The only code that speaks to Kubernetes. No API object leaves this package as a dict."""
