"""Text to run language models on."""

from pydoc_data.topics import topics


def python_reference() -> str:
    """The plain paragraphs of Python's language reference, which comes with every Python."""
    paragraphs = (text for _, topic in sorted(topics.items()) for text in topic.split("\n\n"))
    prose = (text for text in paragraphs if text[:1].isupper() and text.endswith("."))
    return "\n\n".join(dict.fromkeys(" ".join(text.split()) for text in prose if "\n " not in text))
