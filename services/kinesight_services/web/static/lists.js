// Lists that change in place, so that focus, typed text and the scroll position outlast an update.

import { button, element, fill, hint, isTyping, problem } from "./dom.js";

const PAGE_SIZE = 48;
const LONGEST_PAGE = 1000;

/** Keeps one child of `node` for each item. A child may have an `update`, which gets its item. */
export class KeyedList {
  #keyOf;
  #create;
  #children = new Map();
  items = [];

  constructor(node, keyOf, create) {
    this.node = node;
    this.#keyOf = keyOf;
    this.#create = create;
  }

  show(items) {
    this.items = items;
    const wanted = new Map(items.map((item) => [this.#keyOf(item), item]));
    const focused = document.activeElement;
    for (const [key, child] of this.#children) {
      if (wanted.has(key) || (child.contains(focused) && isTyping(focused))) continue;
      this.#children.delete(key);
      child.remove();
    }
    // Moving a child would take the focus from it, so the others go round it.
    let next = this.node.firstChild;
    for (const [key, item] of wanted) {
      if (!this.#children.has(key)) this.#children.set(key, this.#create(item));
      const child = this.#children.get(key);
      child.update?.(item);
      if (child === next || child.contains(focused)) next = child.nextSibling;
      else this.node.insertBefore(child, next);
    }
  }
}

/** A grid of cards. `loadPage` is given a cursor and a limit, and resolves to a page of the API. */
export class PagedGrid extends KeyedList {
  #loadPage;
  #wanted = PAGE_SIZE;
  #latest;
  #footer = element("div.more");
  #more = button("Show more", () => this.#showMore());
  #empty;

  constructor(loadPage, keyOf, create, emptyText) {
    super(element("ul.grid"), keyOf, create);
    this.#loadPage = loadPage;
    this.#empty = hint(emptyText);
    this.#more.hidden = this.#empty.hidden = true;
    this.nodes = [this.node, this.#empty, element("div.more", {}, this.#footer, this.#more)];
  }

  /** Loads as many items as are on show. */
  async refresh() {
    const [items, mine] = [[], (this.#latest = Symbol())];
    let cursor = "";
    while (cursor !== null && items.length < this.#wanted) {
      const limit = Math.min(LONGEST_PAGE, this.#wanted - items.length);
      const page = await this.#loadPage({ cursor, limit });
      items.push(...page.items);
      cursor = page.next;
    }
    if (mine !== this.#latest) return;
    this.show(items);
    this.#empty.hidden = items.length > 0;
    this.#more.hidden = cursor === null;
    fill(this.#footer);
  }

  /** Goes back to one page, for another filter. */
  restart() {
    this.#wanted = PAGE_SIZE;
    return this.#refreshOrSayWhy();
  }

  async #showMore() {
    const shown = this.items.length;
    this.#wanted = shown + PAGE_SIZE;
    await this.#refreshOrSayWhy();
    this.node.children[shown]?.querySelector("a").focus();
  }

  #refreshOrSayWhy() {
    const again = button("Try again", () => this.#refreshOrSayWhy());
    return this.refresh().catch((error) => fill(this.#footer, problem(error), again));
  }
}
