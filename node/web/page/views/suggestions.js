// What the composer's menu offers: slash commands, people and Bedos.

/** @import { Machine, SlashCommand, Thread } from "../types.js" */

/** @typedef {{ insert: string, label: string, about: string }} Option */

const MAX_OPTIONS = 50;

/**
 * @param {string} word The `@word` or `/word` that is being typed.
 * @param {Thread} thread
 * @param {Machine[]} machines
 * @param {SlashCommand[]} commands
 * @returns {Option[]}
 */
export function optionsFor(word, thread, machines, commands) {
  const start = word.toLowerCase();
  if (start.startsWith("/")) {
    const fitting = commands.filter(({ name }) => name.startsWith(start));
    return fitting.map(({ name, usage, does }) => ({ insert: name, label: usage, about: does }));
  }
  if (!start) return [];
  const people = [...new Map(machines.map(({ mention, person }) => [mention, person]))].map(([insert, name]) => {
    const isHere = thread.readers.includes(name);
    return {
      insert,
      name,
      isHere,
      about: isHere ? `A person: ${name}` : `${name} is not in this thread, and is not told`,
    };
  });
  const bedos = machines
    .flatMap((machine) => machine.bedos)
    .map(({ handle, name, job }) => {
      const isHere = thread.participants.includes(handle);
      return {
        insert: handle,
        name,
        isHere,
        about: (!isHere && thread.kind === "group" ? "Joins this thread. " : "") + job,
      };
    });
  /** @param {{ insert: string, isHere: boolean }} entry */
  const rank = ({ insert, isHere }) =>
    4 * Number(insert === start) + 2 * Number(insert.startsWith(start)) + Number(isHere);
  return [...bedos, ...people]
    .filter(({ insert, name }) => `${insert} ${name}`.toLowerCase().includes(start.slice(1)))
    .sort((a, b) => rank(b) - rank(a))
    .slice(0, MAX_OPTIONS)
    .map(({ insert, about }) => ({ insert, label: insert, about }));
}
