//! Elastic IPs as reserved addresses. A slot is `<interface>/<private IP>`.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_ec2::{
    error::ProvideErrorMetadata,
    types::{self as ec2, Address, InstanceStateName},
};
use nodeaddr_core::{
    Calls, Check, CloudError, ErrorKind, Instance,
    static_ips::{Displaced, Intent, Reserved, StaticIps},
};

use crate::{aws::Aws, errors::classify, session};

pub struct ElasticIps(pub Arc<Aws>);

impl ElasticIps {
    async fn associate(&self, allocation: &str, slot: &str, dry_run: bool, calls: &Calls) -> Result<(), CloudError> {
        let (interface, private_ip) = slot.split_once('/').unwrap_or((slot, ""));
        let request = self.0.session(calls).await?.associate_address();
        let request = request.allocation_id(allocation).network_interface_id(interface).private_ip_address(private_ip);
        // By default EC2 takes the address from whoever holds it.
        let request = request.allow_reassociation(false).set_dry_run(dry_run.then_some(true));
        let call = async {
            match request.send().await {
                Err(error) if error.code() != Some("DryRunOperation") => Err(classify(error)),
                _ => Ok(()),
            }
        };
        calls.run("associate_address", call).await
    }

    /// An association's ID is never used again, so this cannot take the address from a later holder.
    async fn disassociate(&self, association: &str, dry_run: bool, calls: &Calls) -> Result<(), CloudError> {
        let request = self.0.session(calls).await?.disassociate_address();
        let request = request.association_id(association).set_dry_run(dry_run.then_some(true));
        let call = async {
            match request.send().await {
                Err(error) if !matches!(error.code(), Some("DryRunOperation" | "InvalidAssociationID.NotFound")) => {
                    Err(classify(error))
                }
                _ => Ok(()),
            }
        };
        calls.run("disassociate_address", call).await
    }

    /// `None` if the address is free, or has been released.
    async fn association(&self, allocation: &str, calls: &Calls) -> Result<Option<Association>, CloudError> {
        let request = self.0.session(calls).await?.describe_addresses().allocation_ids(allocation);
        let call = async {
            match request.send().await {
                Err(error) if error.code() == Some("InvalidAllocationID.NotFound") => Ok(None),
                reply => Ok(reply.map_err(classify)?.addresses),
            }
        };
        let addresses = calls.run("describe_addresses", call).await?.unwrap_or_default();
        Ok(addresses.iter().find(|address| address.allocation_id() == Some(allocation)).and_then(Association::of))
    }

    async fn association_with_slot(&self, intent: &Intent, calls: &Calls) -> Result<Option<Association>, CloudError> {
        Ok(self.association(&intent.address_id, calls).await?.filter(|association| association.slot == intent.slot))
    }

    async fn ensure_replacement(&self, id: &str, intent: &Intent, calls: &Calls) -> Result<(), CloudError> {
        let session = self.0.session(calls).await?;
        let call = async { session.describe_instances(session::instances().instance_ids(id)).await.map_err(classify) };
        let reply = calls.run("describe_instances", call).await?;
        let mut instances = reply.reservations().iter().flat_map(|reservation| reservation.instances());
        let Some(instance) = instances.find(|instance| instance.instance_id() == Some(id)) else {
            return Err(CloudError::new(ErrorKind::BadReply, format!("the reply lacks instance {id}")));
        };
        let Some(obstacle) = obstacle_to_replacement(instance) else { return Ok(()) };
        let message = format!(
            "instance {id} had a public address before {}, and EC2 gives it no new one while it has {obstacle}; \
             stop the instance, or disassociate the address yourself",
            intent.ip
        );
        Err(CloudError::new(ErrorKind::Rejected, message))
    }
}

struct Association {
    id: String,
    slot: String,
    /// `None` if the interface is attached to nothing.
    instance: Option<String>,
}

impl Association {
    fn of(address: &Address) -> Option<Self> {
        let instance = non_empty(&address.instance_id);
        Some(Self { id: non_empty(&address.association_id)?, slot: slot_of(address)?, instance })
    }
}

/// What keeps EC2 from giving a running instance an automatic public address in place of its Elastic IP.
fn obstacle_to_replacement(instance: &ec2::Instance) -> Option<&'static str> {
    let state = instance.state().and_then(|state| state.name());
    if matches!(state, Some(InstanceStateName::Stopped | InstanceStateName::Terminated)) {
        return None;
    }
    if instance.network_interfaces().len() > 1 {
        return Some("more than one network interface");
    }
    let mut ips = instance.network_interfaces().iter().flat_map(|nic| nic.private_ip_addresses());
    let has_another = ips.any(|ip| ip.primary == Some(false) && ip.association.is_some());
    has_another.then_some("an Elastic IP on a secondary address")
}

fn non_empty(text: &Option<String>) -> Option<String> {
    text.clone().filter(|text| !text.is_empty())
}

fn slot_of(address: &Address) -> Option<String> {
    let interface = non_empty(&address.network_interface_id)?;
    Some(format!("{interface}/{}", address.private_ip_address().unwrap_or_default()))
}

fn reserved(address: Address) -> Option<Reserved> {
    Some(Reserved {
        ip: address.public_ip()?.parse().ok()?,
        tags: address
            .tags()
            .iter()
            .filter_map(|tag| Some((tag.key()?.into(), tag.value().unwrap_or_default().into())))
            .collect(),
        holder: slot_of(&address).or(non_empty(&address.association_id)),
        location: non_empty(&address.network_border_group),
        id: address.allocation_id?,
    })
}

/// A zone is its network border group and one letter: `eu-west-1a`, `us-west-2-lax-1a`.
fn border_group(zone: &str) -> &str {
    zone.trim_end_matches(|c: char| c.is_ascii_lowercase())
}

#[async_trait]
impl StaticIps for ElasticIps {
    async fn list(&self, _: &[String], calls: &Calls) -> Result<Vec<Reserved>, CloudError> {
        let request = self.0.session(calls).await?.describe_addresses();
        let reply = calls.run("describe_addresses", async { request.send().await.map_err(classify) }).await?;
        Ok(reply.addresses.into_iter().flatten().filter_map(reserved).collect())
    }

    fn location(&self, instance: &Instance) -> Option<String> {
        instance.zone.as_deref().map(|zone| border_group(zone).into())
    }

    async fn attach(&self, intent: &Intent, _: &Displaced, calls: &Calls) -> Result<(), CloudError> {
        self.associate(&intent.address_id, &intent.slot, false, calls).await
    }

    async fn check(&self, address: &Reserved, slot: &str, calls: &Calls) -> Vec<Check> {
        vec![Check::permission("ec2:AssociateAddress", self.associate(&address.id, slot, true, calls).await)]
    }

    async fn prepare_detach(&self, intent: &Intent, _: &Displaced, calls: &Calls) -> Result<(), CloudError> {
        let Some(association) = self.association_with_slot(intent, calls).await? else {
            let message = format!("{} is no longer associated with {}", intent.ip, intent.slot);
            return Err(CloudError::new(ErrorKind::Conflict, message));
        };
        if let Some(instance) = association.instance.as_deref().filter(|_| intent.had_public_ip) {
            self.ensure_replacement(instance, intent, calls).await?;
        }
        self.disassociate(&association.id, true, calls).await
    }

    /// EC2 itself gives back an automatic public address, so there is nothing to restore.
    async fn detach(&self, intent: &Intent, calls: &Calls) -> Result<(), CloudError> {
        match self.association_with_slot(intent, calls).await? {
            Some(association) => self.disassociate(&association.id, false, calls).await,
            None => Ok(()),
        }
    }

    async fn check_detach(&self, address: &Reserved, _: &str, calls: &Calls) -> Vec<Check> {
        const PERMISSION: &str = "ec2:DisassociateAddress";
        vec![match self.association(&address.id, calls).await {
            Ok(Some(association)) => {
                Check::permission(PERMISSION, self.disassociate(&association.id, true, calls).await)
            }
            Ok(None) => {
                Check::required(PERMISSION, Ok(format!("not tried, as {} is attached to nothing", address.ip)), "")
            }
            Err(error) => Check::permission("ec2:DescribeAddresses", Err::<(), _>(error)),
        }]
    }
}
