//! The messages that kafsck acts on, as Rust structs with the fields that it uses.
//!
//! A struct has Kafka's name for the message, and its fields have Kafka's names in snake case. A test
//! compares every name and type with the table, so a mistyped field cannot read as a default.

use super::schema::{Field, Schema};
use super::value::{Message, Struct, Value};
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Offset, Timestamp};

/// A struct for a message, as opposed to one inside it.
pub trait Named<'a>: Sized {
    const NAME: &'static str;

    fn from_struct(fields: &'a Struct<'a>) -> Self;

    fn write_into(&self, fields: &mut Struct<'a>);

    /// `None` if `message` is of another type.
    fn of(message: &'a Message<'a>) -> Option<Self> {
        (message.schema.name == Self::NAME).then(|| Self::from_struct(&message.body))
    }

    /// With its frame. The fields that this struct lacks have their defaults.
    fn encode(&self, version: i16) -> Result<Vec<u8>, Malformed> {
        let schema = Schema::named(Self::NAME, version);
        let schema = schema.ok_or_else(|| Malformed::new(format!("{} has no version {version}", Self::NAME)))?;
        let mut body = Struct::of_defaults(&schema.fields, version);
        self.write_into(&mut body);
        Message { schema, version, body }.encode()
    }

    /// The same, with the version, the other fields and the unknown tags of `original`.
    fn encode_over(&self, original: &Message<'a>) -> Result<Vec<u8>, Malformed> {
        if original.schema.name != Self::NAME {
            return Err(Malformed::new(format!("a {} is not a {}", original.schema.name, Self::NAME)));
        }
        let mut changed = original.clone();
        self.write_into(&mut changed.body);
        changed.encode()
    }
}

/// The Rust type of a field.
trait FieldType<'a>: Sized {
    /// `None` if `value` is of another type, which the test of this module rules out.
    fn from_value(value: &'a Value<'a>) -> Option<Self>;

    fn to_value(&self, field: &'static Field, version: i16) -> Value<'a>;

    #[cfg(test)]
    fn shape() -> tests::Shape;
}

macro_rules! scalars {
    ($($type:ty: $($kind:ident)|+, $variant:ident($value:ident) => $convert:expr, $back:expr;)+) => {$(
        impl<'a> FieldType<'a> for $type {
            #[inline]
            fn from_value(value: &'a Value<'a>) -> Option<Self> {
                if let Value::$variant($value) = value { Some($convert) } else { None }
            }

            fn to_value(&self, _: &'static Field, _: i16) -> Value<'a> {
                let $value = *self;
                Value::$variant($back)
            }

            #[cfg(test)]
            fn shape() -> tests::Shape {
                tests::Shape::Scalar(&[$(super::Kind::$kind),+])
            }
        }
    )+};
}

scalars! {
    bool: Bool, Bool(value) => *value, value;
    i8: Int8, Int(value) => *value as i8, value.into();
    i16: Int16, Int(value) => *value as i16, value.into();
    i32: Int32 | Uint16, Int(value) => *value as i32, value.into();
    i64: Int64, Int(value) => *value, value;
    f64: Float64, Float(value) => *value, value;
    Offset: Int64, Int(value) => Offset(*value), value.0;
    Timestamp: Int64, Int(value) => Timestamp(*value), value.0;
    LeaderEpoch: Int32, Int(value) => LeaderEpoch(*value as i32), value.0.into();
    Uuid: Uuid, Uuid(value) => *value, value;
    &'a str: String, Text(value) => value, value.into();
    &'a [u8]: Bytes, Bytes(value) => value, value;
}

impl<'a, T: FieldType<'a>> FieldType<'a> for Option<T> {
    fn from_value(value: &'a Value<'a>) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_value(value).map(Some) }
    }

    fn to_value(&self, field: &'static Field, version: i16) -> Value<'a> {
        self.as_ref().map_or(Value::Null, |value| value.to_value(field, version))
    }

    #[cfg(test)]
    fn shape() -> tests::Shape {
        tests::Shape::Nullable(Box::new(T::shape()))
    }
}

impl<'a, T: FieldType<'a>> FieldType<'a> for Vec<T> {
    fn from_value(value: &'a Value<'a>) -> Option<Self> {
        let Value::List(values) = value else { return None };
        // Collecting through an `Option` would leave spare capacity in each of a million small lists.
        let mut list = Self::with_capacity(values.len());
        for value in values {
            list.push(T::from_value(value)?);
        }
        Some(list)
    }

    fn to_value(&self, field: &'static Field, version: i16) -> Value<'a> {
        Value::List(self.iter().map(|element| element.to_value(field, version)).collect())
    }

    #[cfg(test)]
    fn shape() -> tests::Shape {
        tests::Shape::List(Box::new(T::shape()))
    }
}

/// `topic_id` as the table has it, `topicId`, and the length of that.
const fn camel_case(snake_case: &str) -> ([u8; 48], usize) {
    let (letters, mut name, mut size, mut at) = (snake_case.as_bytes(), [0; 48], 0, 0);
    while at < letters.len() {
        name[size] = if letters[at] == b'_' { letters[at + 1].to_ascii_uppercase() } else { letters[at] };
        at += if letters[at] == b'_' { 2 } else { 1 };
        size += 1;
    }
    (name, size)
}

const AGREES_WITH_TABLE: &str = "a test compares the structs with the table";

fn index_of(fields: &Struct, (name, size): &([u8; 48], usize)) -> usize {
    fields.fields.iter().position(|field| field.name.as_bytes() == &name[..*size]).expect(AGREES_WITH_TABLE)
}

fn field<'a, T: FieldType<'a>>(fields: &'a Struct<'a>, name: &([u8; 48], usize)) -> T {
    T::from_value(&fields.values[index_of(fields, name)]).expect(AGREES_WITH_TABLE)
}

fn set_field<'a>(fields: &mut Struct<'a>, name: &([u8; 48], usize), value: &impl FieldType<'a>) {
    let index = index_of(fields, name);
    fields.values[index] = value.to_value(&fields.fields[index], fields.version);
}

/// Structs inside messages.
macro_rules! structs {
    ($($name:ident $(<$life:lifetime>)? { $($field:ident: $type:ty),* $(,)? })+) => {$(
        #[derive(Debug)]
        pub struct $name $(<$life>)? {
            $(pub $field: $type),*
        }

        impl<'a> FieldType<'a> for $name $(<$life>)? {
            fn from_value(value: &'a Value<'a>) -> Option<Self> {
                value.as_struct().map(|_fields| structs!(@read _fields, $($field)*))
            }

            fn to_value(&self, field: &'static Field, version: i16) -> Value<'a> {
                let mut _fields = Struct::of_defaults(&field.fields, version);
                structs!(@write &mut _fields, self, $($field)*);
                Value::Struct(Box::new(_fields))
            }

            #[cfg(test)]
            fn shape() -> tests::Shape {
                tests::Shape::Struct(vec![$((stringify!($field), <$type>::shape())),*])
            }
        }
    )+};
    (@read $fields:ident, $($field:ident)*) => {
        Self { $($field: field($fields, &const { camel_case(stringify!($field)) })),* }
    };
    (@write $fields:expr, $self:ident, $($field:ident)*) => {
        $(set_field($fields, &const { camel_case(stringify!($field)) }, &$self.$field);)*
    };
}

macro_rules! messages {
    ($($name:ident $(<$life:lifetime>)? { $($field:ident: $type:ty),* $(,)? })+) => {
        structs! { $($name $(<$life>)? { $($field: $type),* })+ }

        $(impl<'a> Named<'a> for $name $(<$life>)? {
            const NAME: &'static str = stringify!($name);

            fn from_struct(_fields: &'a Struct<'a>) -> Self {
                structs!(@read _fields, $($field)*)
            }

            fn write_into(&self, _fields: &mut Struct<'a>) {
                structs!(@write _fields, self, $($field)*);
            }
        })+

        #[cfg(test)]
        fn shapes() -> Vec<(&'static str, tests::Shape)> {
            vec![$((stringify!($name), $name::shape())),+]
        }
    };
}

messages! {
    // Control records.
    SnapshotHeaderRecord { last_contained_log_timestamp: Timestamp }
    SnapshotFooterRecord {}
    KRaftVersionRecord { k_raft_version: i16 }
    LeaderChangeMessage { leader_id: i32, voters: Vec<VoterId>, granting_voters: Vec<VoterId> }
    VotersRecord<'a> { voters: Vec<Voter<'a>> }

    // The metadata log.
    NoOpRecord {}
    ZkMigrationStateRecord { zk_migration_state: i8 }
    BeginTransactionRecord {}
    EndTransactionRecord {}
    AbortTransactionRecord {}
    TopicRecord<'a> { name: &'a str, topic_id: Uuid }
    RemoveTopicRecord { topic_id: Uuid }
    PartitionRecord {
        partition_id: i32, topic_id: Uuid, replicas: Vec<i32>, isr: Vec<i32>, removing_replicas: Vec<i32>,
        adding_replicas: Vec<i32>, leader: i32, leader_recovery_state: i8, leader_epoch: LeaderEpoch,
        partition_epoch: i32, directories: Vec<Uuid>, eligible_leader_replicas: Option<Vec<i32>>,
        last_known_elr: Option<Vec<i32>>,
    }
    PartitionChangeRecord {
        partition_id: i32, topic_id: Uuid, replicas: Option<Vec<i32>>, isr: Option<Vec<i32>>,
        removing_replicas: Option<Vec<i32>>, adding_replicas: Option<Vec<i32>>, leader: i32, leader_recovery_state: i8,
        directories: Option<Vec<Uuid>>, eligible_leader_replicas: Option<Vec<i32>>, last_known_elr: Option<Vec<i32>>,
    }
    ClearElrRecord<'a> { topic_name: &'a str }
    RegisterBrokerRecord<'a> {
        broker_id: i32, broker_epoch: i64, end_points: Vec<Endpoint<'a>>, rack: Option<&'a str>, fenced: bool,
        in_controlled_shutdown: bool, log_dirs: Vec<Uuid>, cordoned_log_dirs: Option<Vec<Uuid>>,
        is_migrating_zk_broker: bool, features: Vec<SupportedFeature<'a>>, incarnation_id: Uuid,
    }
    UnregisterBrokerRecord { broker_id: i32, broker_epoch: i64 }
    FenceBrokerRecord { id: i32, epoch: i64 }
    UnfenceBrokerRecord { id: i32, epoch: i64 }
    BrokerRegistrationChangeRecord {
        broker_id: i32, broker_epoch: i64, fenced: i8, in_controlled_shutdown: i8, log_dirs: Vec<Uuid>,
        cordoned_log_dirs: Option<Vec<Uuid>>,
    }
    RegisterControllerRecord<'a> {
        controller_id: i32, incarnation_id: Uuid, end_points: Vec<Endpoint<'a>>, features: Vec<SupportedFeature<'a>>,
    }
    UnregisterControllerRecord { controller_id: i32 }
    FeatureLevelRecord<'a> { name: &'a str, feature_level: i16 }
    ConfigRecord<'a> { resource_type: i8, resource_name: &'a str, name: &'a str, value: Option<&'a str> }
    ClientQuotaRecord<'a> { entity: Vec<QuotaEntityPart<'a>>, key: &'a str, value: f64, remove: bool }
    ProducerIdsRecord { broker_id: i32, broker_epoch: i64, next_producer_id: i64 }
    AccessControlEntryRecord<'a> {
        id: Uuid, resource_type: i8, resource_name: &'a str, pattern_type: i8, principal: &'a str, host: &'a str,
        operation: i8, permission_type: i8,
    }
    RemoveAccessControlEntryRecord { id: Uuid }
    UserScramCredentialRecord<'a> { name: &'a str, mechanism: i8, iterations: i32 }
    RemoveUserScramCredentialRecord<'a> { name: &'a str, mechanism: i8 }
    DelegationTokenRecord<'a> { owner: &'a str, expiration_timestamp: Timestamp, token_id: &'a str }
    RemoveDelegationTokenRecord<'a> { token_id: &'a str }

    // The coordinators' topics.
    OffsetCommitValue<'a> {
        offset: Offset, leader_epoch: LeaderEpoch, metadata: &'a str, commit_timestamp: Timestamp, topic_id: Uuid,
    }
    GroupMetadataValue<'a> { protocol_type: &'a str, generation: i32, members: Vec<GroupMember<'a>> }
    ConsumerGroupMetadataValue { epoch: i32 }
    ShareGroupMetadataValue { epoch: i32 }
    StreamsGroupMetadataValue { epoch: i32 }
    ConsumerGroupCurrentMemberAssignmentValue {
        assigned_partitions: Vec<AssignedTopic>, partitions_pending_revocation: Vec<AssignedTopic>,
    }
    TransactionLogKey<'a> { transactional_id: &'a str }
    TransactionLogValue<'a> {
        producer_id: i64, previous_producer_id: i64, producer_epoch: i16, transaction_timeout_ms: i32,
        transaction_status: i8, transaction_partitions: Option<Vec<TransactionTopic<'a>>>,
        transaction_last_update_timestamp_ms: Timestamp, transaction_start_timestamp_ms: Timestamp,
        client_transaction_version: i16,
    }

    // `__remote_log_metadata`.
    RemoteLogSegmentMetadataRecord<'a> {
        remote_log_segment_id: RemoteLogSegmentId<'a>, start_offset: Offset, end_offset: Offset, broker_id: i32,
        max_timestamp_ms: Timestamp, event_timestamp_ms: Timestamp, segment_leader_epochs: Vec<SegmentLeaderEpoch>,
        segment_size_in_bytes: i32, custom_metadata: Option<&'a [u8]>, remote_log_segment_state: i8,
        txn_index_empty: bool,
    }
    RemoteLogSegmentMetadataUpdateRecord<'a> {
        remote_log_segment_id: RemoteLogSegmentId<'a>, broker_id: i32, event_timestamp_ms: Timestamp,
        custom_metadata: Option<&'a [u8]>, remote_log_segment_state: i8,
    }
    RemotePartitionDeleteMetadataRecord<'a> {
        topic_id_partition: TopicIdPartition<'a>, broker_id: i32, event_timestamp_ms: Timestamp,
        remote_partition_delete_state: i8,
    }
    RemoteLogSegmentMetadataSnapshotRecord<'a> {
        segment_id: Uuid, start_offset: Offset, end_offset: Offset, max_timestamp_ms: Timestamp,
        segment_leader_epochs: Vec<SegmentLeaderEpoch>, segment_size_in_bytes: i32, custom_metadata: Option<&'a [u8]>,
        remote_log_segment_state: i8, txn_index_empty: bool,
    }
}

structs! {
    Endpoint<'a> { name: &'a str, host: &'a str, port: i32 }
    Voter<'a> {
        voter_id: i32, voter_directory_id: Uuid, endpoints: Vec<Endpoint<'a>>,
        k_raft_version_feature: KRaftVersionFeature,
    }
    VoterId { voter_id: i32 }
    KRaftVersionFeature { min_supported_version: i16, max_supported_version: i16 }
    SupportedFeature<'a> { name: &'a str, max_supported_version: i16 }
    QuotaEntityPart<'a> { entity_type: &'a str, entity_name: Option<&'a str> }
    GroupMember<'a> { subscription: &'a [u8], assignment: &'a [u8] }
    AssignedTopic { topic_id: Uuid, partitions: Vec<i32> }
    TransactionTopic<'a> { topic: &'a str, partition_ids: Vec<i32> }
    RemoteLogSegmentId<'a> { topic_id_partition: TopicIdPartition<'a>, id: Uuid }
    TopicIdPartition<'a> { name: &'a str, id: Uuid, partition: i32 }
    SegmentLeaderEpoch { leader_epoch: LeaderEpoch, offset: Offset }
}

#[cfg(test)]
mod tests {
    use super::super::schema::{Kind, Literal};
    use super::*;

    /// What a Rust type expects of its field.
    pub enum Shape {
        Scalar(&'static [Kind]),
        Nullable(Box<Shape>),
        List(Box<Shape>),
        Struct(Vec<(&'static str, Shape)>),
    }

    /// The first Rust field that `fields` lack, or have with another type.
    fn mismatch(shape: &Shape, fields: &[Field]) -> Option<&'static str> {
        let Shape::Struct(wanted) = shape else { unreachable!() };
        wanted.iter().find_map(|(rust_name, shape)| {
            let mut shape = shape;
            let (name, size) = camel_case(rust_name);
            let Some(field) = fields.iter().find(|field| field.name.as_bytes() == &name[..size]) else {
                return Some(*rust_name);
            };
            let (mut takes_null, mut is_list) = (false, false);
            if let Shape::Nullable(inner) = shape {
                (shape, takes_null) = (inner, true);
            }
            if let Shape::List(inner) = shape {
                (shape, is_list) = (inner, true);
            }
            let may_be_null = field.nullable != Default::default() || field.default == Some(Literal::Null);
            match shape {
                _ if is_list != field.is_list || (may_be_null && !takes_null) => Some(*rust_name),
                Shape::Scalar(kinds) if kinds.contains(&field.kind) => None,
                Shape::Struct(_) if field.kind == Kind::Struct => mismatch(shape, &field.fields),
                _ => Some(*rust_name),
            }
        })
    }

    fn layouts(name: &str) -> Vec<&'static Schema> {
        Schema::all().iter().filter(|schema| schema.name == name).collect()
    }

    #[test]
    fn every_struct_agrees_with_every_layout_of_its_name() {
        for (name, shape) in shapes() {
            assert!(!layouts(name).is_empty(), "the table has no {name}");
            layouts(name).iter().for_each(|schema| assert_eq!(mismatch(&shape, &schema.fields), None, "in {name}"));
        }
    }

    #[test]
    fn a_wrong_name_or_type_is_noticed() {
        for (name, shape) in [
            ("resource_typ", i8::shape()),
            ("resource_type", i32::shape()),
            ("resource_type", Vec::<i8>::shape()),
            ("value", <&str>::shape()),
        ] {
            assert_eq!(mismatch(&Shape::Struct(vec![(name, shape)]), &layouts("ConfigRecord")[0].fields), Some(name));
        }
    }
}
