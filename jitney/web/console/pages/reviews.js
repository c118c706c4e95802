import { addressed } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { ReviewList, reviewCard } from "../parts/review.js";
import { empty, heading, searchBox } from "../parts/widgets.js";

const SHOWN = 50;

export function reviewsPage({ query, draw }) {
  const [address, change] = addressed("reviews", query);
  const reviews = new ReviewList();
  let shown = new Set();
  const clear = () => (reviews.keep((review) => !review.settled), draw());

  function view() {
    const matches = ({ task_id, tenant, question }) =>
      JSON.stringify([task_id, tenant, question])
        .toLowerCase()
        .includes(address.search?.toLowerCase() ?? "");
    const found = reviews.all.filter(matches);
    const open = found.filter((review) => !review.settled);
    shown = new Set([...open.slice(0, SHOWN), ...found.filter((review) => review.settled && shown.has(review))]);
    const oninput = (event) => (change({ search: event.target.value }), clear());
    return [
      heading(
        "Reviews",
        "Questions that wait for a person, oldest first.",
        h("button", { onclick: clear, disabled: ![...shown].some((review) => review.settled) }, "Clear settled"),
        searchBox({ placeholder: "Search reviews", value: address.search, oninput }),
      ),
      found.filter((review) => shown.has(review)).map(reviewCard),
      open.length > SHOWN &&
        h("p.hint", `${count(open.length - SHOWN, "more review")} will follow as these are answered.`),
      !open.length &&
        h(
          "section.card",
          reviews.all.some((review) => !review.settled)
            ? empty("search", "No review matches", "Search looks at the task, tenant, queue, question and arguments.")
            : empty(
                "reviews",
                "Nothing waits for you",
                "Calls that need approval, writes in doubt and agents' questions show here.",
              ),
        ),
    ];
  }

  async function load() {
    reviews.update(await get("reviews"));
    reviews.keep((review) => !review.settled || shown.has(review));
  }

  return { load, view, seconds: 2 };
}
