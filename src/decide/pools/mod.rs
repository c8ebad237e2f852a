//! Static IP pools: which reserved address goes to which Node.

mod allocate;
mod job;
mod pool;
#[cfg(test)]
mod tests;

pub use allocate::{Allocation, Inputs, OwnNode, allocate};
pub use job::{Job, Step};
pub use pool::{Member, Pool, StaticIp, pool_of};
