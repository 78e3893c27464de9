export function append<K, V>(map: Map<K, V[]>, key: K, value: V): void {
  const values = map.get(key);
  if (values) values.push(value);
  else map.set(key, [value]);
}

/** Keeps the order in which the keys first appear. */
export function groupBy<T, K>(items: Iterable<T>, key: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) append(groups, key(item), item);
  return groups;
}

/** Returns the starts, and all that `next` leads to from them, directly or not. */
export function reachable<T>(starts: Iterable<T>, next: (item: T) => Iterable<T> | undefined): Set<T> {
  const reached = new Set(starts);
  for (const item of reached) for (const each of next(item) ?? []) reached.add(each);
  return reached;
}
