//! Which holders are known to have the same value. A holder is a *place*, which is a register or a spill slot, or a *name*,
//! which is a virtual register or a label.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The places have the lowest numbers.
pub(super) type Holder = u32;

/// Holders with one value. A narrow name has its low bytes.
#[derive(Default)]
pub(super) struct Class {
    pub places: SmallVec<[Holder; 2]>,
    pub names: SmallVec<[Holder; 2]>,
}

pub(super) struct Equalities {
    first_name: Holder,
    classes: Vec<Class>,
    /// For each holder, its class and its index there.
    memberships: Vec<Option<(u32, u32)>>,
    /// The names whose places may have changed, with repeats.
    pub changed: Vec<Holder>,
}

/// Equalities in a compact form: each holder with the number of its class, sorted by holder.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    members: Vec<(Holder, u32)>,
    classes: u32,
}

impl Equalities {
    pub fn new(first_name: Holder, holders: usize) -> Self {
        Self { first_name, classes: Vec::new(), memberships: vec![None; holders], changed: Vec::new() }
    }

    pub fn number_of(&self, holder: Holder) -> Option<u32> {
        self.memberships[holder as usize].map(|own| own.0)
    }

    pub fn class_of(&self, holder: Holder) -> Option<&Class> {
        self.number_of(holder).map(|number| &self.classes[number as usize])
    }

    /// The number of a name's class. The class is new if nothing is known of the name.
    pub fn intern(&mut self, name: Holder) -> u32 {
        self.number_of(name).unwrap_or_else(|| {
            let number = self.classes.len() as u32;
            self.classes.push(Class::default());
            self.set(name, Some(number));
            number
        })
    }

    /// Moves a holder to another class, or to none.
    pub fn set(&mut self, holder: Holder, class: Option<u32>) {
        if self.number_of(holder) == class {
            return;
        }
        if let Some((old, index)) = self.memberships[holder as usize].take() {
            let members = self.edit(old, holder);
            members.swap_remove(index as usize);
            if let Some(&moved) = members.get(index as usize) {
                self.memberships[moved as usize] = Some((old, index));
            }
        }
        if let Some(new) = class {
            let members = self.edit(new, holder);
            members.push(holder);
            self.memberships[holder as usize] = Some((new, members.len() as u32 - 1));
        }
    }

    /// The list that `holder` is about to join or leave.
    fn edit(&mut self, class: u32, holder: Holder) -> &mut SmallVec<[Holder; 2]> {
        let Class { places, names } = &mut self.classes[class as usize];
        if holder < self.first_name {
            self.changed.extend_from_slice(names);
            places
        } else {
            self.changed.push(holder);
            names
        }
    }

    pub fn restore(&mut self, snapshot: &Snapshot) {
        for Class { places, names } in self.classes.drain(..) {
            places.iter().chain(&names).for_each(|&holder| self.memberships[holder as usize] = None);
            self.changed.extend(names);
        }
        self.classes.resize_with(snapshot.classes as usize, Class::default);
        snapshot.members.iter().for_each(|&(holder, class)| self.set(holder, Some(class)));
    }

    /// The newest classes, with at most `limit` holders in all. It leaves out the names that are not `is_wanted`, and a
    /// class without a place unless one of its names `may_gain_place`.
    pub fn snapshot(
        &self,
        limit: usize,
        is_wanted: impl Fn(Holder) -> bool,
        may_gain_place: impl Fn(Holder) -> bool,
    ) -> Snapshot {
        let mut kept = Snapshot::default();
        for Class { places, names } in self.classes.iter().rev() {
            let wanted = names.iter().rev().copied().filter(|&name| is_wanted(name));
            let (sources, others) = (
                wanted.clone().filter(|&name| may_gain_place(name)),
                wanted.filter(|&name| !may_gain_place(name)),
            );
            let room = limit.saturating_sub(kept.members.len() + places.len());
            let names = sources.clone().chain(others).take(room);
            let count = names.clone().count();
            let matters = if places.is_empty() { count > 1 && sources.count() > 0 } else { count > 0 };
            if matters {
                kept.members.extend(names.chain(places.iter().copied()).map(|holder| (holder, kept.classes)));
                kept.classes += 1;
            }
        }
        kept.members.iter_mut().for_each(|member| member.1 = kept.classes - 1 - member.1);
        kept.members.sort_unstable();
        kept
    }
}

impl Snapshot {
    /// Keeps only the equalities that `other` has too. Returns whether any were lost.
    pub fn intersect(&mut self, other: &Self) -> bool {
        let (mut theirs, mut shared) = (other.members.iter().peekable(), Vec::new());
        let mut classes = FxHashMap::<(u32, u32), (u32, Option<u32>)>::default();
        for &(holder, class) in &self.members {
            while theirs.next_if(|member| member.0 < holder).is_some() {}
            if let Some(&(_, their_class)) = theirs.next_if(|member| member.0 == holder) {
                shared.push((holder, (class, their_class)));
                classes.entry((class, their_class)).or_default().0 += 1;
            }
        }
        let mut common = Self::default();
        for (holder, pair) in shared {
            if let Some((2.., number)) = classes.get_mut(&pair) {
                let number = *number.get_or_insert(common.classes);
                common.classes = common.classes.max(number + 1);
                common.members.push((holder, number));
            }
        }
        let has_lost = (common.members.len(), common.classes) != (self.members.len(), self.classes);
        if has_lost {
            *self = common;
        }
        has_lost
    }
}
