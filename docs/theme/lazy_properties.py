"""Makes the API reference show what `@lazy` decorates as an attribute, and not as a method to call."""

import griffe


class LazyProperties(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        for name, own in list(cls.functions.items()):
            if any(str(decorator.value) == "lazy" for decorator in own.decorators):
                cls.set_member(name, griffe.Attribute(name, annotation=own.returns, docstring=own.docstring))
