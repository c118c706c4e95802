import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { reviewCard } from "../parts/review.js";
import { empty, heading, searchBox } from "../parts/widgets.js";

const SHOWN = 50;

export function reviewsPage({ draw }) {
  let [reviews, search] = [[], ""];

  function view() {
    const matches = ({ task_id, tenant, question }) =>
      JSON.stringify([task_id, tenant, question]).toLowerCase().includes(search);
    const found = reviews.filter(matches);
    const oninput = (event) => ((search = event.target.value.toLowerCase()), draw());
    return [
      heading(
        "Reviews",
        "Questions that wait for a person, oldest first.",
        searchBox({ placeholder: "Search reviews", oninput }),
      ),
      found.slice(0, SHOWN).map(reviewCard),
      found.length > SHOWN &&
        h("p.hint", `${count(found.length - SHOWN, "more review")} will follow as these are answered.`),
      !found.length &&
        h(
          "section.card",
          reviews.length
            ? empty("search", "No review matches", "Search looks at the task, tenant, queue, question and arguments.")
            : empty(
                "reviews",
                "Nothing waits for you",
                "Calls that need approval, writes in doubt and agents' questions show here.",
              ),
        ),
    ];
  }

  return { load: async () => (reviews = await get("reviews")), view, seconds: 2 };
}
