//! From a key that Nodes can share to those Nodes.

use std::{borrow::Borrow, hash::Hash};

use indexmap::IndexMap;

use crate::decide::node::Uid;

pub struct Index<K>(IndexMap<K, Vec<Uid>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<K: Hash + Eq> Index<K> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> &[Uid]
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn insert(&mut self, key: K, uid: &Uid) {
        self.0.entry(key).or_insert_with(|| Vec::with_capacity(1)).push(uid.clone());
    }

    pub fn remove(&mut self, key: &K, uid: &Uid) {
        let Some(uids) = self.0.get_mut(key) else { return };
        uids.retain(|other| other != uid);
        if uids.is_empty() {
            self.0.swap_remove(key);
        }
    }
}
