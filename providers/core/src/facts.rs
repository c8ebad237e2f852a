//! What a resolver can tell about an instance beyond the fields of [`Instance`](crate::Instance).

use std::{borrow::Cow, net::IpAddr};

/// Sent with an answer by [`Answers::send_with`](crate::Answers::send_with). The default says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    pub power: Power,
    /// The cloud's own word for the instance's state, such as `SHUTOFF`. Empty if the source has none.
    pub state: Cow<'static, str>,
    /// IPs that the answer leaves out, although another of the cloud's services still shows them.
    pub disputed: Vec<IpAddr>,
}

impl Facts {
    pub fn new(power: Power, state: impl Into<Cow<'static, str>>) -> Self {
        Self { power, state: state.into(), disputed: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
