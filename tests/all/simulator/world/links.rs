//! How simulated machines dial each other, and notice that a link has broken.

use super::*;

impl World {
    pub(super) fn note_wanted(&mut self, machine: usize) {
        let host = &mut self.hosts[machine];
        host.wanted = host.peers.difference(&host.spare).map(|peer| self.index[peer]).collect();
    }

    pub(super) fn hang_up(&mut self, machine: usize, other: usize) {
        let id = self.hosts[other].key.id();
        self.hosts[machine].dialled.remove(&other);
        if self.hosts[machine].links.remove(&other) {
            self.on(machine, |running| running.link(vec![id], false));
        }
    }

    /// Each machine looks at all the links that it has or wants, and learns of the new ones at once.
    pub(super) fn tend_all_links(&mut self) {
        let mut dialled = BTreeSet::new();
        for a in 0..self.len() {
            let Host { links, wanted, .. } = &self.hosts[a];
            for b in Vec::from_iter(links.union(wanted).copied()) {
                if !dialled.contains(&(b, a)) && self.tend_link(a, b) {
                    dialled.insert((a, b));
                }
            }
        }
        self.open_links(dialled);
    }

    /// The first of each pair has dialled the second, and was welcome.
    pub(super) fn open_links(&mut self, pairs: impl IntoIterator<Item = (usize, usize)>) {
        let mut news = BTreeMap::<usize, Vec<usize>>::new();
        for (a, b) in pairs {
            self.hosts[a].dialled.insert(b);
            self.hosts[b].dialled.remove(&a);
            news.entry(a).or_default().push(b);
            news.entry(b).or_default().push(a);
        }
        for (machine, others) in news {
            let ids = others.iter().map(|other| self.hosts[*other].key.id()).collect();
            if self.hosts[machine].is_up() {
                self.hosts[machine].links.extend(others);
                self.on(machine, |running| running.link(ids, true));
            }
        }
    }

    /// `a` notices that its link to `b` is dead, or dials `b` if it has none. Says whether `b` has welcomed it.
    pub(super) fn tend_link(&mut self, a: usize, b: usize) -> bool {
        let (dialler, answerer) = (&self.hosts[a], &self.hosts[b]);
        let reachable =
            answerer.is_up() && !self.cuts.contains(&(a, b)) && !self.cuts.contains(&(b, a));
        let (id_a, id_b) = (dialler.key.id(), answerer.key.id());
        match (dialler.is_up(), dialler.links.contains(&b), &dialler.hello) {
            (true, true, _) if !(reachable && answerer.links.contains(&a)) => self.hang_up(a, b),
            (true, false, Some(hello))
                if reachable && dialler.peers.contains(&id_b) && !dialler.spare.contains(&id_b) =>
            {
                let hello = hello.clone();
                match self.on(b, |running| running.judge(id_a, hello)).flatten() {
                    Some(Verdict::Welcome { .. }) => return true,
                    Some(Verdict::Refused(refusal)) => {
                        self.hosts[a].hello = None;
                        self.on(a, |running| running.refused_by(id_b, refusal));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        false
    }
}
