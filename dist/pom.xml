<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.stackbeat</groupId>
  <artifactId>@ARTIFACT@</artifactId>
  <version>@VERSION@</version>
  <packaging>@PACKAGING@</packaging>
  <name>Stackbeat</name>
  <description>An in-process sampling profiler that is safe to leave on</description>
  <licenses>
    <license>
      <name>MIT</name>
    </license>
  </licenses>
</project>
