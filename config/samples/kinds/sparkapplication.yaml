# Each pod is charged 1 CPU and 1408Mi: its heap, and the overhead that Spark adds.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  image: spark:4.0.0
  mainClass: org.apache.spark.examples.SparkPi
  mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
  driver: {cores: 1, memory: 1g, serviceAccount: spark-operator-spark}
  executor: {cores: 1, memory: 1g, instances: 2}
