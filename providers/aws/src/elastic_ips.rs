//! Elastic IPs as reserved addresses. A slot is `<interface>/<private IP>`.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_ec2::{error::ProvideErrorMetadata, types::Address};
use nodeaddr_core::{
    Calls, Check, CloudError, Instance,
    static_ips::{Intent, Reserved, StaticIps},
};

use crate::{aws::Aws, errors::classify};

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
}

fn reserved(address: Address) -> Option<Reserved> {
    let non_empty = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let slot = non_empty(&address.network_interface_id)
        .map(|nic| format!("{nic}/{}", address.private_ip_address().unwrap_or_default()));
    Some(Reserved {
        ip: address.public_ip()?.parse().ok()?,
        tags: address
            .tags()
            .iter()
            .filter_map(|tag| Some((tag.key()?.into(), tag.value().unwrap_or_default().into())))
            .collect(),
        holder: slot.or(non_empty(&address.association_id)),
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

    async fn attach(&self, intent: &Intent, calls: &Calls) -> Result<(), CloudError> {
        self.associate(&intent.address_id, &intent.slot, false, calls).await
    }

    async fn check(&self, address: &Reserved, slot: &str, calls: &Calls) -> Check {
        Check::permission("ec2:AssociateAddress", self.associate(&address.id, slot, true, calls).await)
    }
}
