//! What a resolver can tell about an instance beyond the fields of [`Instance`](crate::Instance).

use std::{borrow::Cow, net::IpAddr, time::Duration};

/// Sent with an answer by [`Answers::send_with`](crate::Answers::send_with). The default says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub power: Power,
    /// The cloud's own word for the instance's state, such as `SHUTOFF`. Empty if the source has none.
    pub state: Cow<'static, str>,
    /// IPs that the answer leaves out, although another of the cloud's services still shows them.
    pub disputed: Vec<IpAddr>,
    /// The ID of another instance, which the query's `systemUUID` names. An answer that finds none can have it too.
    pub named_by_uuid: Option<String>,
    /// How long before the query the oldest part of the answer was read. Zero unless something was reused.
    pub age: Duration,
    /// Filled only when [`Context::needs_details`](crate::Context::needs_details) is set.
    pub details: Option<Box<Details>>,
}

impl Facts {
    pub fn new(power: Power, state: impl Into<Cow<'static, str>>) -> Self {
        Self { power, state: state.into(), ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Power {
    #[default]
    Unknown,
    Running,
    /// Starting, stopping, rebooting, migrating or being built.
    Changing,
    Off,
    /// Paused or suspended, so its memory is kept.
    Suspended,
    /// In an error state that needs an operator.
    Failed,
}

/// What labels and certificates need to know. It costs no call of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// The DNS names that the cloud itself has assigned. Free text that a user has set is not among them.
    pub dns_names: Vec<String>,
    /// IPs in the answer that are only a claim, such as free text or a cache that the network does not confirm.
    pub unverified: Vec<IpAddr>,
    /// `None` if the source does not tell.
    pub capacity: Option<Capacity>,
    /// The cloud's usual labels for the physical host. `None` if the source does not tell.
    pub host: Option<Vec<(&'static str, String)>>,
    /// The source cannot tell the tags, so an empty list says nothing.
    pub tags_unknown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    OnDemand,
    /// The cloud may take it back: spot or preemptible.
    Spot,
}
