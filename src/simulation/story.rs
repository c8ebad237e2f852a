//! What happens in one run, as a value that can be printed and shrunk.

use proptest::{collection::vec, prelude::*, sample::select};

#[derive(Clone, Debug, Default)]
pub struct Story {
    /// Fixes all that is left to chance: latencies, jitter, and which call meets a fault.
    pub seed: u64,
    /// As EC2 and GCE do, and OpenStack does not.
    pub names_primary: bool,
    /// A Node's systemUUID names its instance, as on OpenStack.
    pub has_uuids: bool,
    pub move_limit: usize,
    pub delete_orphans: bool,
    pub reserved_addresses: usize,
    pub features: Features,
    /// They have joined, and all is at rest, when the first step comes.
    pub machines: Vec<MachineSpec>,
    pub steps: Vec<Step>,
}

/// What is off until configured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    /// Another account of the same cloud, so that no providerID tells the two apart.
    pub second_scope: bool,
    pub certificates: bool,
    pub fencing: bool,
    pub labels: bool,
    pub reclaim: bool,
    pub polling: bool,
    /// The pool has a `node-selector`, and no `instance-selector`.
    pub pool_by_label: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MachineSpec {
    pub two_interfaces: bool,
    pub public: bool,
    pub in_pool: bool,
    /// Its Node registers without a providerID.
    pub by_name: bool,
    /// If there is one. It has no pool.
    pub in_second_scope: bool,
    pub control_plane: bool,
    pub claim: Claim,
}

/// How a Node leads to an instance. The last two lead to the first machine's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Claim {
    /// It has the name of its instance.
    #[default]
    Honest,
    /// It has a name that the cloud does not know, and the right providerID.
    OwnName,
    /// Its providerID comes from a copied image.
    Copied,
    /// It has no providerID, and another instance has its name.
    Namesake,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub after_millis: u64,
    pub event: Event,
}

/// A machine is named by a number, which wraps around. Faults last for the seconds given.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Join(MachineSpec),
    Machine(usize, MachineEvent),
    /// Its kubelet asks for a serving certificate.
    Request(usize, Ask),
    Reload(Setting),
    /// Puts the pool into the configuration, or takes it out.
    ReloadPool(bool),
    /// The network of the first interfaces stops, or starts again, to match the configured name.
    RenameNetwork(bool),
    Rival(usize, RivalField, u64),
    Cloud(CloudFault, u64),
    SecondScope(ScopeFault, u64),
    Swap(SwapFault, u64),
    Write(WriteFault, u64),
    Watch(WatchFault, u64),
    /// After this many more writes or cloud calls, the leader stops for some seconds.
    Stop {
        after_calls: u32,
        crash: bool,
        down_for: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MachineEvent {
    Reboot,
    Renumber,
    /// Its ephemeral address goes or comes. A reserved one drifts off.
    TogglePublicIp,
    Resize,
    /// Its kubelet is silent for some seconds.
    Flap(u64),
    PowerOff,
    PowerOn,
    /// The cloud goes on showing it, as terminated.
    Terminate,
    Vanish,
    /// An operator deletes its Node.
    Leave,
    /// It gets or loses the pool's tag.
    TogglePool,
    /// An operator approves the move that its Node shows as held.
    Approve,
    /// Its kubelet reports Ready=False for some seconds.
    Unwell(u64),
    /// Its kubelet removes the record of nodeaddr's labels.
    DropLabelRecord,
    /// Another tool fences it, and its kubelet makes that look like nodeaddr's fence.
    ClaimFence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    OwnIps,
    /// Those from before its last change.
    FormerIps,
    /// Whatever its Node's status shows, which anybody may have written.
    StatusIps,
    NeighboursIp,
    NeighboursDnsName,
    InNeighboursName,
}

/// The last two come and go by a reload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScopeFault {
    Down,
    Hang,
    WrongAccount,
    Removed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Setting {
    #[default]
    Plain,
    PreferSecondInterface,
    ExcludeFirstInterface,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RivalField {
    Addresses,
    InstanceType,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CloudFault {
    Fail,
    Throttle,
    Hang,
    Late,
    /// An answer shows the addresses from before the last change.
    Stale,
    Partial,
    /// One service lacks an address that another still shows.
    Contradict,
    SomeNotFound,
    /// As with credentials for another project.
    AllNotFound,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SwapFault {
    /// Deleting an address is allowed, and adding any is not.
    MissingPermission,
    RefuseReserved,
    SlowOperations,
    LoseReplies,
    LaggingList,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteFault {
    Conflict,
    Refuse,
    Throttle,
    Hang,
    LoseReply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchFault {
    Lag,
    Silence,
    /// Events are lost, and a new list follows.
    Expire,
}

const MOST_MACHINES: usize = 9;

fn machine_spec() -> impl Strategy<Value = MachineSpec> {
    use prop::bool::weighted;
    let claim =
        prop_oneof![6 => Just(Claim::Honest), 2 => select(&[Claim::OwnName, Claim::Copied, Claim::Namesake][..])];
    (weighted(0.8), weighted(0.7), weighted(0.3), weighted(0.3), weighted(0.4), weighted(0.2), claim).prop_map(
        |(two_interfaces, public, in_pool, by_name, in_second_scope, control_plane, claim)| MachineSpec {
            two_interfaces,
            public,
            in_pool,
            by_name,
            in_second_scope,
            control_plane,
            claim,
        },
    )
}

fn features() -> impl Strategy<Value = Features> {
    use prop::bool::weighted;
    (weighted(0.35), weighted(0.5), weighted(0.5), weighted(0.3), weighted(0.6), weighted(0.15), weighted(0.3))
        .prop_map(|(second_scope, certificates, fencing, labels, reclaim, polling, pool_by_label)| Features {
            second_scope,
            certificates,
            fencing,
            labels,
            reclaim,
            polling,
            pool_by_label,
        })
}

/// What the cloud and the operators do when nothing is broken.
pub fn ordinary_event() -> impl Strategy<Value = Event> {
    use Ask::*;
    use MachineEvent::*;
    let machine_event = prop_oneof![
        4 => select(&[Reboot, Renumber, TogglePublicIp, Resize, PowerOff, PowerOn, Terminate, Vanish, Leave][..]),
        1 => select(&[PowerOff, TogglePool][..]),
        1 => (1..120u64).prop_map(Flap),
        2 => Just(Approve),
        1 => prop_oneof![(1..120u64).prop_map(Unwell), Just(DropLabelRecord), Just(ClaimFence)],
    ];
    let setting = select(&[Setting::Plain, Setting::PreferSecondInterface, Setting::ExcludeFirstInterface][..]);
    let ask = select(&[OwnIps, OwnIps, FormerIps, StatusIps, NeighboursIp, NeighboursDnsName, InNeighboursName][..]);
    prop_oneof![
        3 => (0..MOST_MACHINES, ask).prop_map(|(machine, ask)| Event::Request(machine, ask)),
        2 => machine_spec().prop_map(Event::Join),
        8 => (0..MOST_MACHINES, machine_event).prop_map(|(machine, event)| Event::Machine(machine, event)),
        2 => setting.prop_map(Event::Reload),
        2 => prop::bool::weighted(0.7).prop_map(Event::ReloadPool),
        1 => any::<bool>().prop_map(Event::RenameNetwork),
    ]
}

fn fault() -> impl Strategy<Value = Event> {
    use CloudFault::*;
    use SwapFault::*;
    let cloud = select(&[Fail, Throttle, Hang, Late, Stale, Partial, Contradict, SomeNotFound, AllNotFound][..]);
    let swap = select(&[MissingPermission, RefuseReserved, SlowOperations, LoseReplies, LaggingList][..]);
    let write = select(
        &[WriteFault::Conflict, WriteFault::Refuse, WriteFault::Throttle, WriteFault::Hang, WriteFault::LoseReply][..],
    );
    let watch = select(&[WatchFault::Lag, WatchFault::Silence, WatchFault::Expire][..]);
    let rival = select(&[RivalField::Addresses, RivalField::InstanceType][..]);
    let scope = select(&[ScopeFault::Down, ScopeFault::Hang, ScopeFault::WrongAccount, ScopeFault::Removed][..]);
    prop_oneof![
        3 => (scope, 1..200u64).prop_map(|(fault, seconds)| Event::SecondScope(fault, seconds)),
        6 => (cloud, 1..100u64).prop_map(|(fault, seconds)| Event::Cloud(fault, seconds)),
        3 => (swap, 1..60u64).prop_map(|(fault, seconds)| Event::Swap(fault, seconds)),
        3 => (write, 1..40u64).prop_map(|(fault, seconds)| Event::Write(fault, seconds)),
        2 => (watch, 1..30u64).prop_map(|(fault, seconds)| Event::Watch(fault, seconds)),
        1 => (0..MOST_MACHINES, rival, 1..60u64).prop_map(|(machine, field, seconds)| Event::Rival(machine, field, seconds)),
        4 => (0..12u32, any::<bool>(), 2..16u64).prop_map(|(after_calls, crash, down_for)| Event::Stop { after_calls, crash, down_for }),
    ]
}

pub fn stories() -> impl Strategy<Value = Story> {
    stories_of(prop_oneof![ordinary_event(), fault()])
}

pub fn stories_of(events: impl Strategy<Value = Event>) -> impl Strategy<Value = Story> {
    // Mostly close together, so that events meet each other half-way.
    let gap = prop_oneof![3 => 0..1000u64, 2 => 0..10_000u64, 1 => 0..70_000u64];
    let steps = vec((gap, events).prop_map(|(after_millis, event)| Step { after_millis, event }), 1..20);
    let settings = (any::<[bool; 2]>(), prop_oneof![Just(0), 1..6usize], any::<bool>(), 0..4usize, features());
    (any::<u64>().no_shrink(), settings, vec(machine_spec(), 1..=MOST_MACHINES), steps).prop_map(
        |(
            seed,
            ([names_primary, has_uuids], move_limit, delete_orphans, reserved_addresses, features),
            machines,
            steps,
        )| Story {
            seed,
            names_primary,
            has_uuids,
            move_limit,
            delete_orphans,
            reserved_addresses,
            features,
            machines,
            steps,
        },
    )
}
