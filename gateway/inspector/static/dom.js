// Builds elements. A string always becomes a text node, so stored text can never become markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.chip", {href}, "text", child)`. Children may be nested in arrays; null and false are left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return filled(document.createElement(tag), classes, rest);
}

export function svg(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return filled(document.createElementNS(SVG, tag), classes, rest);
}

export function put(parent, ...children) {
  parent.replaceChildren(...present(children));
  return parent;
}

function filled(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy allows styles through the object model only.
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && (value !== false || name.startsWith("aria-"))) element.setAttribute(name, value);
  }
  if (classes.length) element.classList.add(...classes);
  return put(element, rest);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}
