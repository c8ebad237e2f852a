//! The part of a DescribeInstances reply that nodeaddr reads.
//!
//! One table makes both these types and the list of elements that [`trim`](crate::trim) keeps. No
//! other code sees the SDK's own reply, so a field that was dropped cannot be read.

use aws_sdk_ec2::{operation::describe_instances::DescribeInstancesOutput, types as sdk};

/// What is kept of one of the SDK's values.
pub trait Narrow {
    type Sdk;

    fn narrow(value: Self::Sdk) -> Self;
}

impl<T: Narrow> Narrow for Option<T> {
    type Sdk = Option<T::Sdk>;

    fn narrow(value: Self::Sdk) -> Self {
        value.map(T::narrow)
    }
}

impl<T: Narrow> Narrow for Vec<T> {
    type Sdk = Option<Vec<T::Sdk>>;

    fn narrow(values: Self::Sdk) -> Self {
        values.unwrap_or_default().into_iter().map(T::narrow).collect()
    }
}

macro_rules! kept_whole {
    ($($leaf:ty),+) => {$(
        impl Narrow for $leaf {
            type Sdk = Self;

            fn narrow(value: Self) -> Self {
                value
            }
        }
    )+};
}

kept_whole!(String, bool, i32);
kept_whole!(sdk::AttachmentStatus, sdk::InstanceStateName, sdk::InstanceType, sdk::NetworkInterfaceStatus);

macro_rules! kept_fields {
    ($($name:ident from $sdk:ty { $($element:literal => $field:ident: $kept:ty,)+ })+) => {
        $(
            #[derive(Debug)]
            pub struct $name {
                $(pub $field: $kept,)+
            }

            impl Narrow for $name {
                type Sdk = $sdk;

                fn narrow(value: $sdk) -> Self {
                    Self { $($field: Narrow::narrow(value.$field),)+ }
                }
            }
        )+

        /// Whether an element with this name on the wire leads to a field of these types.
        #[allow(unreachable_patterns, reason = "two types can have an element of one name")]
        pub fn is_read(element: &str) -> bool {
            matches!(element, "DescribeInstancesResponse" | "item" $($(| $element)+)+)
        }
    };
}

kept_fields! {
    Reply from DescribeInstancesOutput {
        "reservationSet" => reservations: Vec<Reservation>,
        "nextToken" => next_token: Option<String>,
    }
    Reservation from sdk::Reservation {
        "ownerId" => owner_id: Option<String>,
        "instancesSet" => instances: Vec<Instance>,
    }
    Instance from sdk::Instance {
        "instanceId" => instance_id: Option<String>,
        "instanceType" => instance_type: Option<sdk::InstanceType>,
        "instanceState" => state: Option<State>,
        "stateReason" => state_reason: Option<StateReason>,
        "placement" => placement: Option<Placement>,
        "privateDnsName" => private_dns_name: Option<String>,
        "dnsName" => public_dns_name: Option<String>,
        "privateIpAddress" => private_ip_address: Option<String>,
        "ipAddress" => public_ip_address: Option<String>,
        "tagSet" => tags: Vec<Tag>,
        "networkInterfaceSet" => network_interfaces: Vec<Interface>,
    }
    State from sdk::InstanceState {
        "name" => name: Option<sdk::InstanceStateName>,
    }
    StateReason from sdk::StateReason {
        "code" => code: Option<String>,
    }
    Placement from sdk::Placement {
        "availabilityZone" => availability_zone: Option<String>,
        "availabilityZoneId" => availability_zone_id: Option<String>,
    }
    Tag from sdk::Tag {
        "key" => key: Option<String>,
        "value" => value: Option<String>,
    }
    Interface from sdk::InstanceNetworkInterface {
        "networkInterfaceId" => network_interface_id: Option<String>,
        "status" => status: Option<sdk::NetworkInterfaceStatus>,
        "attachment" => attachment: Option<Attachment>,
        "privateIpAddress" => private_ip_address: Option<String>,
        "privateIpAddressesSet" => private_ip_addresses: Vec<PrivateIp>,
        "ipv6AddressesSet" => ipv6_addresses: Vec<Ipv6>,
    }
    Attachment from sdk::InstanceNetworkInterfaceAttachment {
        "status" => status: Option<sdk::AttachmentStatus>,
        "deviceIndex" => device_index: Option<i32>,
        "networkCardIndex" => network_card_index: Option<i32>,
    }
    PrivateIp from sdk::InstancePrivateIpAddress {
        "privateIpAddress" => private_ip_address: Option<String>,
        "primary" => primary: Option<bool>,
    }
    Ipv6 from sdk::InstanceIpv6Address {
        "ipv6Address" => ipv6_address: Option<String>,
        "isPrimaryIpv6" => is_primary_ipv6: Option<bool>,
    }
}
