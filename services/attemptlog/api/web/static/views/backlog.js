// Words for the tasks that wait in a queue.

import { number } from "../lib/format.js";

export const waitingIn = ({ waiting, uncounted }) => `${number(waiting)}${uncounted ? "+" : ""} waiting`;
