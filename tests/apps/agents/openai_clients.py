import ssl

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

TLS = ssl.create_default_context()  # Loading the certificates for each client would take most of a test's time.


def own_client():
    """An async client belongs to one event loop, so a framework that is run on threads needs one for each."""
    return AsyncOpenAI(http_client=DefaultAsyncHttpxClient(verify=TLS))
