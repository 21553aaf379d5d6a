#!/usr/bin/env perl
# Asks for one ConfigMap for each of the parent's greetings.
use strict;
use JSON::PP;

my $request = decode_json(join '', <STDIN>);
my $name = $request->{parent}{metadata}{name};
my $greetings = $request->{parent}{spec}{greetings};
my @children = map {
    +{
        apiVersion => 'v1',
        kind       => 'ConfigMap',
        metadata   => { name => "$name-$_" },
        data       => { text => "$greetings->{$_}" },
    }
} sort keys %$greetings;
print encode_json({ children => \@children, status => { seen => scalar @{ $request->{children} } } });
